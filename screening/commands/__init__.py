"""The commands: parse, call, print. Heavy imports stay inside the command that needs them."""
