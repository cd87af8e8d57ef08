"""The worklist, and the formats it is printed in."""
