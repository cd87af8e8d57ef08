"""The reading station: pages that call the same functions as the commands."""
