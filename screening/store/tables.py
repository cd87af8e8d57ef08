"""The database's tables. A change here needs a migration, and a new `REVISION`."""

from datetime import UTC, datetime

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Date,
    DateTime,
    Dialect,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    SmallInteger,
    Table,
    Text,
    TypeDecorator,
    UniqueConstraint,
    false,
    text,
)

REVISION = "0004"


class UtcTime(TypeDecorator[datetime]):
    """An instant. SQLite keeps no time zone, so every value is converted to UTC first."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


def now() -> datetime:
    """The present instant."""
    return datetime.now(UTC)


def _partial_index(name: str, *columns: str, where: str) -> Index:
    return Index(name, *columns, sqlite_where=text(where), postgresql_where=text(where))


Id = BigInteger().with_variant(Integer, "sqlite")
metadata = MetaData(
    naming_convention={
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "pk": "pk_%(table_name)s",
    }
)

studies = Table(
    "studies",
    metadata,
    Column("id", Id, primary_key=True),
    Column("key", Text, nullable=False, unique=True),
    Column("study_instance_uid", Text, nullable=False, index=True),
    Column("patient_id", Text, nullable=False, index=True),
    Column("issuer", Text, nullable=False),
    Column("patient_name", Text, nullable=False),
    Column("birth_date_text", Text, nullable=False),
    Column("sex", Text, nullable=False),
    Column("accession_number", Text, nullable=False, index=True),
    Column("study_date_text", Text, nullable=False),
    Column("study_date", Date),
    Column("received_at", UtcTime, nullable=False),
    # The study's date or, if that is missing or in the future, the day that it was received.
    Column("taken_on", Date),
    # How the study was fetched, as a `history.Fetched`. It is empty for one that was sent to us.
    Column("fetched", Text),
    # These three are a `Link`. Once a person has settled them, the roster no longer changes them.
    Column("worker_id", Id, index=True),
    Column("person", Text),
    Column("conflict", Text),
    Column("settled_at", UtcTime),
    # The study's `Summary` and `Verdict`, which `verdicts.refresh` alone writes.
    Column("rank", SmallInteger),
    Column("status", Text, nullable=False),
    Column("reason", Text, nullable=False),
    Column("leading_image_id", Id),
    Column("last_image_id", Id),
    Column("reading_state", Text, nullable=False, server_default="unread"),
    Column("reading_id", Id),
    Column("outcome", Text),
    Column("recheck", Text),
    Column("signed", Boolean, nullable=False, server_default=false()),
    Column("conclusion", Text),
    # The findings that the study is referred for, as a follow-up event stores them.
    Column("referred_for", Text),
    Column("counts_asbestos", Boolean, nullable=False, server_default=false()),
    # Why the study waits to be derived again, as a `pending.Cause`.
    Column("stale", Text),
    # Whether it was an upgrade's new rules that made the study a referral.
    Column("referred_by_upgrade", Boolean, nullable=False, server_default=false()),
    # With `fetched` in it, the worklist is sorted and counted from this index alone.
    Index(None, "signed", "rank", "received_at", "id", "fetched"),
    _partial_index("ix_studies_stale", "id", where="stale IS NOT NULL"),
    Index(None, "person", "taken_on", "id"),
    _partial_index("ix_studies_read", "person", "taken_on", "id", where="conclusion IS NOT NULL"),
    _partial_index("ix_studies_conflict", "id", where="conflict IS NOT NULL"),
    _partial_index("ix_studies_recheck", "id", where="recheck IS NOT NULL"),
    _partial_index("ix_studies_visits", "worker_id", "taken_on", where="rank IS NOT NULL"),
    _partial_index(
        "ix_studies_called",
        "outcome",
        "taken_on",
        where="outcome = 'referral' OR outcome = 'retake'",
    ),
    _partial_index("ix_studies_unscreened", "id", where="status IN ('not_assessed', 'failed')"),
)

images = Table(
    "images",
    metadata,
    Column("id", Id, primary_key=True),
    Column("study_id", ForeignKey("studies.id"), nullable=False, index=True),
    Column("digest", Text, nullable=False, unique=True),
    Column("sop_instance_uid", Text, nullable=False, index=True),
    Column("sop_class_uid", Text, nullable=False),
    Column("series_instance_uid", Text, nullable=False),
    Column("device", Text, nullable=False),
    Column("is_radiograph", Boolean, nullable=False),
    Column("origin", Text, nullable=False),
    Column("size_bytes", BigInteger, nullable=False),
    Column("received_at", UtcTime, nullable=False, index=True),
    Column("deleted_at", UtcTime),
    # When the film was last sent again after retention had deleted it.
    Column("restored_at", UtcTime),
    # These two follow the image's latest result.
    Column("status", Text, nullable=False, index=True),
    Column("result_id", Id),
    # Set when the image is screened.
    Column("pixel_digest", Text),
    # What the PACS's rejection note said, as a `summary.Rejection`.
    Column("rejection", Text),
    # How the patient in the image's header differs from the study's.
    Column("mismatch", Text),
    _partial_index("ix_images_pixels", "pixel_digest", where="pixel_digest IS NOT NULL"),
    _partial_index("ix_images_other", "id", where="NOT is_radiograph"),
)

# What a rejection note says of a film that has not arrived yet.
early_rejections = Table(
    "early_rejections",
    metadata,
    Column("id", Id, primary_key=True),
    Column("note_id", ForeignKey("images.id"), nullable=False),
    Column("sop_instance_uid", Text, nullable=False, index=True),
    Column("rejection", Text, nullable=False),
)

jobs = Table(
    "jobs",
    metadata,
    Column("id", Id, primary_key=True),
    Column("image_id", ForeignKey("images.id"), nullable=False, index=True),
    Column("lane", SmallInteger, nullable=False),
    Column("queued_at", UtcTime, nullable=False),
    Column("not_before", UtcTime, nullable=False),
    Column("attempts", SmallInteger, nullable=False),
    Column("worker", Text),
    Column("finished_at", UtcTime),
    # The study's rank when `reprocess` queued the job, until it has reported what changed.
    Column("unreported_rank", SmallInteger),
    _partial_index("ix_jobs_open", "lane", "id", where="finished_at IS NULL"),
    _partial_index("ix_jobs_held", "worker", where="finished_at IS NULL AND worker IS NOT NULL"),
)

results = Table(
    "results",
    metadata,
    Column("id", Id, primary_key=True),
    Column("job_id", ForeignKey("jobs.id"), nullable=False, unique=True),
    Column("image_id", ForeignKey("images.id"), nullable=False, index=True),
    Column("created_at", UtcTime, nullable=False),
    Column("models", Text, nullable=False),
    Column("status", Text, nullable=False),
    Column("rank", SmallInteger, nullable=False),
    Column("why", Text, nullable=False),
    Column("findings", JSON, nullable=False),
    Column("opacities", JSON, nullable=False),
)

workers = Table(
    "workers",
    metadata,
    Column("id", Id, primary_key=True),
    Column("patient_id", Text, nullable=False),
    Column("issuer", Text, nullable=False),
    Column("loose_id", Text, nullable=False, index=True),
    Column("name", Text, nullable=False),
    Column("birth_date", Date),
    # The employer of the latest period of exposure.
    Column("employer", Text, nullable=False),
    Column("sex", Text, nullable=False, server_default=""),
    Column("phone", Text, nullable=False, server_default=""),
    Column("address", Text, nullable=False, server_default=""),
    Column("national_id", Text, nullable=False, server_default=""),
    Column("smoking", Text, nullable=False, server_default=""),
    # Such as 1972-05 or 1972, where the roster gives no day of birth.
    Column("birth_month", Text, nullable=False, server_default=""),
    UniqueConstraint("patient_id", "issuer"),
)

exposures = Table(
    "exposures",
    metadata,
    Column("id", Id, primary_key=True),
    Column("worker_id", ForeignKey("workers.id"), nullable=False, index=True),
    Column("employer", Text, nullable=False),
    Column("job", Text, nullable=False),
    Column("dust", Text, nullable=False),
    Column("started_on", Date),
    Column("ended_on", Date),
)

readings = Table(
    "readings",
    metadata,
    Column("id", Id, primary_key=True),
    Column("study_id", ForeignKey("studies.id"), nullable=False, index=True),
    Column("at", UtcTime, nullable=False, index=True),
    Column("reader", Text, nullable=False),
    Column("cells", JSON, nullable=False),
    Column("finding", Text, nullable=False),
    Column("note", Text, nullable=False),
    # The study as the reader knew it.
    Column("last_image_id", Id, nullable=False),
    Column("rank_when_read", SmallInteger, nullable=False),
    Index(None, "reader", "study_id"),
)

# A withdrawn reading stays on record, and counts for nothing.
withdrawals = Table(
    "withdrawals",
    metadata,
    Column("id", Id, primary_key=True),
    Column("reading_id", ForeignKey("readings.id"), nullable=False, unique=True),
    Column("at", UtcTime, nullable=False),
    Column("reason", Text, nullable=False),
)

# Each row is a `FollowUp`.
followups = Table(
    "followups",
    metadata,
    Column("id", Id, primary_key=True),
    Column("at", UtcTime, nullable=False),
    Column("worker_id", Id, index=True),
    Column("patient_id", Text, nullable=False, index=True),
    Column("issuer", Text, nullable=False),
    Column("event", Text, nullable=False),
    Column("happened_on", Date, nullable=False),
    Column("done_by", Text, nullable=False),
    Column("note", Text, nullable=False),
    Column("findings", JSON, nullable=False),
)

# The newest row is the `ReadingRule` in force.
reading_rules = Table(
    "reading_rules",
    metadata,
    Column("id", Id, primary_key=True),
    Column("at", UtcTime, nullable=False),
    Column("double_reading", Boolean, nullable=False),
    Column("double_until_reading", Id, nullable=False),
)

outbox = Table(
    "outbox",
    metadata,
    Column("id", Id, primary_key=True),
    # A row is for a result of the models, or else for a study's signed reading.
    Column("result_id", ForeignKey("results.id"), index=True),
    Column("study_id", ForeignKey("studies.id"), index=True),
    # Once it is sent: which of the study's reports it is, from 1, and a digest of what it says.
    Column("edition", Integer),
    Column("statement", Text),
    Column("queued_at", UtcTime, nullable=False),
    Column("not_before", UtcTime, nullable=False),
    Column("attempts", Integer, nullable=False),
    Column("sent_at", UtcTime),
    Column("problem", Text),
    _partial_index("ix_outbox_unsent", "not_before", where="sent_at IS NULL"),
)

# Requests for storage commitment that wait for their report. A row is deleted once it is reported.
commitments = Table(
    "commitments",
    metadata,
    Column("id", Id, primary_key=True),
    Column("transaction_uid", Text, nullable=False),
    Column("ae_title", Text, nullable=False),
    # Pairs of SOP Class UID and SOP Instance UID.
    Column("instances", JSON, nullable=False),
    Column("requested_at", UtcTime, nullable=False),
    Column("not_before", UtcTime, nullable=False),
    Column("attempts", Integer, nullable=False),
    Column("problem", Text),
)

# Each screening worker's last sign of life.
heartbeats = Table(
    "heartbeats",
    metadata,
    Column("id", Id, primary_key=True),
    Column("worker", Text, nullable=False, unique=True),
    Column("at", UtcTime, nullable=False),
)

activations = Table(
    "activations",
    metadata,
    Column("id", Id, primary_key=True),
    Column("at", UtcTime, nullable=False),
    Column("name", Text, nullable=False),
)

accounts = Table(
    "accounts",
    metadata,
    Column("id", Id, primary_key=True),
    Column("name", Text, nullable=False),
    Column("role", Text, nullable=False),
    Column("password_hash", Text, nullable=False),
    Column("created_at", UtcTime, nullable=False),
    Column("disabled_at", UtcTime),
    Column("blind", Boolean, nullable=False, server_default=false()),
)

# Each account's name, and the names under which its holder signed before there were accounts.
account_names = Table(
    "account_names",
    metadata,
    Column("id", Id, primary_key=True),
    Column("account_id", ForeignKey("accounts.id"), nullable=False, index=True),
    Column("name", Text, nullable=False),
    Column("key", Text, nullable=False, unique=True),
)

sessions = Table(
    "sessions",
    metadata,
    Column("id", Id, primary_key=True),
    Column("account_id", ForeignKey("accounts.id"), nullable=False, index=True),
    # The browser alone has the token itself.
    Column("token_digest", Text, nullable=False, unique=True),
    Column("started_at", UtcTime, nullable=False),
    Column("used_at", UtcTime, nullable=False),
    Column("blind", Boolean, nullable=False, server_default=false()),
    # What the next page will tell the user, as pairs of a tone and a sentence.
    Column("messages", JSON, nullable=False),
)

# The last hour's failed sign-ins.
sign_in_failures = Table(
    "sign_in_failures",
    metadata,
    Column("id", Id, primary_key=True),
    Column("at", UtcTime, nullable=False),
    Column("name_digest", Text, nullable=False),
    Column("address", Text, nullable=False),
)

# A reading form that is filled in part, and not signed.
drafts = Table(
    "drafts",
    metadata,
    Column("id", Id, primary_key=True),
    Column("account_id", ForeignKey("accounts.id"), nullable=False),
    Column("study_id", ForeignKey("studies.id", ondelete="CASCADE"), nullable=False, index=True),
    Column("fields", JSON, nullable=False),
    Column("saved_at", UtcTime, nullable=False),
    UniqueConstraint("account_id", "study_id"),
)

# Who has a study open, has fetched it ahead, or has skipped it.
holds = Table(
    "holds",
    metadata,
    Column("id", Id, primary_key=True),
    Column("account_id", ForeignKey("accounts.id"), nullable=False),
    Column("study_id", ForeignKey("studies.id", ondelete="CASCADE"), nullable=False, index=True),
    Column("kind", Text, nullable=False),
    Column("expires_at", UtcTime, nullable=False),
    UniqueConstraint("account_id", "study_id"),
)

audit_log = Table(
    "audit_log",
    metadata,
    Column("id", Id, primary_key=True, autoincrement=False),
    Column("at", UtcTime, nullable=False),
    Column("actor", Text, nullable=False),
    Column("action", Text, nullable=False),
    Column("detail", Text, nullable=False),
    Column("hash", Text, nullable=False),
)
