"""Everything that is kept: tables, jobs, the audit log, image files and models."""
