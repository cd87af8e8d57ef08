"""The first tables. Results and the audit log are made append-only."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

ID = sa.BigInteger().with_variant(sa.Integer, "sqlite")
TIME = sa.DateTime(timezone=True)


def _required(kind: sa.types.TypeEngine[Any], names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names.split()]


def _table(name: str, *columns: sa.schema.SchemaItem, autoincrement: bool = True) -> None:
    key = sa.Column("id", ID, autoincrement=autoincrement)
    op.create_table(name, key, *columns, sa.PrimaryKeyConstraint("id", name=f"pk_{name}"))


def _reference(table: str, column: str, target: str) -> sa.Column[int]:
    return sa.Column(column, ID, sa.ForeignKey(f"{target}.id", name=f"fk_{table}_{column}"), nullable=False)


def upgrade() -> None:
    _table(
        "studies",
        *_required(sa.Text(), "key study_instance_uid patient_id issuer patient_name birth_date_text sex"),
        *_required(sa.Text(), "accession_number study_date_text status reason"),
        *_required(TIME, "received_at"),
        sa.Column("study_date", sa.Date),
        sa.Column("rank", sa.SmallInteger),
        sa.Column("leading_image_id", ID),
        sa.UniqueConstraint("key", name="uq_studies_key"),
    )
    _table(
        "images",
        _reference("images", "study_id", "studies"),
        *_required(sa.Text(), "digest sop_instance_uid sop_class_uid series_instance_uid device origin status"),
        *_required(sa.Boolean(), "is_radiograph"),
        *_required(sa.BigInteger(), "size_bytes"),
        *_required(TIME, "received_at"),
        sa.Column("deleted_at", TIME),
        sa.Column("result_id", ID),
        sa.UniqueConstraint("digest", name="uq_images_digest"),
    )
    _table(
        "jobs",
        _reference("jobs", "image_id", "images"),
        *_required(sa.SmallInteger(), "lane attempts"),
        *_required(TIME, "queued_at not_before"),
        sa.Column("worker", sa.Text),
        sa.Column("finished_at", TIME),
        sa.Column("unreported_rank", sa.SmallInteger),
    )
    _table(
        "results",
        _reference("results", "job_id", "jobs"),
        _reference("results", "image_id", "images"),
        *_required(TIME, "created_at"),
        *_required(sa.SmallInteger(), "rank"),
        *_required(sa.Text(), "models status why"),
        *_required(sa.JSON(), "findings opacities"),
        sa.UniqueConstraint("job_id", name="uq_results_job_id"),
    )
    _table("activations", *_required(TIME, "at"), *_required(sa.Text(), "name"))
    _table("audit_log", *_required(TIME, "at"), *_required(sa.Text(), "actor action detail hash"), autoincrement=False)
    _index()
    _forbid_changes("results", "audit_log")


def _index() -> None:
    op.create_index("ix_studies_rank_received_at_id", "studies", ["rank", "received_at", "id"])
    for column in ("study_id", "sop_instance_uid", "received_at", "status"):
        op.create_index(f"ix_images_{column}", "images", [column])
    for table in ("jobs", "results"):
        op.create_index(f"ix_{table}_image_id", table, ["image_id"])
    is_open, is_held = sa.text("finished_at IS NULL"), sa.text("finished_at IS NULL AND worker IS NOT NULL")
    op.create_index("ix_jobs_open", "jobs", ["lane", "id"], sqlite_where=is_open, postgresql_where=is_open)
    op.create_index("ix_jobs_held", "jobs", ["worker"], sqlite_where=is_held, postgresql_where=is_held)


def _forbid_changes(*tables: str) -> None:
    if op.get_bind().dialect.name == "sqlite":
        for table in tables:
            for change in ("update", "delete"):
                refusal = f"SELECT RAISE(ABORT, '{table} is append-only')"
                op.execute(f"CREATE TRIGGER {table}_no_{change} BEFORE {change} ON {table} BEGIN {refusal}; END")
        return
    refusal = "RAISE EXCEPTION USING MESSAGE = TG_TABLE_NAME || ' is append-only'"
    op.execute(f"CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {refusal}; END $$")
    for table in tables:
        changes = f"BEFORE UPDATE OR DELETE OR TRUNCATE ON {table}"
        op.execute(f"CREATE TRIGGER {table}_append_only {changes} EXECUTE FUNCTION refuse_change()")
