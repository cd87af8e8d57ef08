"""Accounts, their sessions, and the reading station's work in hand."""

import sqlalchemy as sa
from alembic import op

from migrations.columns import ID, TIME, partial_index, reference, required, table

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    _add_accounts()
    _add_work_in_hand("drafts", *required(sa.JSON(), "fields"), *required(TIME, "saved_at"))
    _add_work_in_hand("holds", *required(sa.Text(), "kind"), *required(TIME, "expires_at"))
    op.add_column("studies", sa.Column("referred_for", sa.Text))
    op.execute("UPDATE studies SET stale = 'new_rules' WHERE stale IS NULL")
    _add_indexes()


def _add_work_in_hand(name: str, *columns: sa.schema.SchemaItem) -> None:
    """Adds a table with at most one row for an account and a study, which goes with the study."""
    study = sa.ForeignKey("studies.id", name=f"fk_{name}_study_id", ondelete="CASCADE")
    table(
        name,
        reference(name, "account_id", "accounts"),
        sa.Column("study_id", ID, study, nullable=False),
        *columns,
        sa.UniqueConstraint("account_id", "study_id", name=f"uq_{name}_account_id_study_id"),
    )
    op.create_index(f"ix_{name}_study_id", name, ["study_id"])


def _add_indexes() -> None:
    is_called = "outcome = 'referral' OR outcome = 'retake'"
    is_unscreened = "status IN ('not_assessed', 'failed')"
    partial_index("ix_studies_visits", "studies", ["worker_id", "taken_on"], "rank IS NOT NULL")
    partial_index("ix_studies_called", "studies", ["outcome", "taken_on"], is_called)
    partial_index("ix_studies_unscreened", "studies", ["id"], is_unscreened)
    partial_index("ix_images_other", "images", ["id"], "NOT is_radiograph")
    op.create_index("ix_readings_at", "readings", ["at"])
    op.create_index("ix_readings_reader_study_id", "readings", ["reader", "study_id"])


def _add_accounts() -> None:
    table(
        "accounts",
        *required(sa.Text(), "name role password_hash"),
        *required(TIME, "created_at"),
        sa.Column("disabled_at", TIME),
        sa.Column("blind", sa.Boolean, nullable=False, server_default=sa.false()),
    )
    table(
        "account_names",
        reference("account_names", "account_id", "accounts"),
        *required(sa.Text(), "name key"),
        sa.UniqueConstraint("key", name="uq_account_names_key"),
    )
    table(
        "sessions",
        reference("sessions", "account_id", "accounts"),
        *required(sa.Text(), "token_digest"),
        *required(TIME, "started_at used_at"),
        sa.Column("blind", sa.Boolean, nullable=False, server_default=sa.false()),
        *required(sa.JSON(), "messages"),
        sa.UniqueConstraint("token_digest", name="uq_sessions_token_digest"),
    )
    for name in ("account_names", "sessions"):
        op.create_index(f"ix_{name}_account_id", name, ["account_id"])
    table("sign_in_failures", *required(TIME, "at"), *required(sa.Text(), "name_digest address"))
