"""The ILO classification and GBZ 70-2015, as plain types and functions."""
