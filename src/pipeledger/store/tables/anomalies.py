"""Anomalies, the expected range of each load, the baselines, and the writes that wait to be judged."""

from sqlalchemy import BigInteger, Boolean, Index, Table, Text

from pipeledger.store.tables.columns import key, metadata, optional, required
from pipeledger.store.types import Id, Timestamp, Word

anomalies = Table(
    "meta_anomalies",
    metadata,
    key("anomaly_id"),
    *required(Id, "dataset_key"),
    *required(Text, "environment", "namespace", "dataset_name"),
    *required(Word, "kind"),
    *required(Timestamp, "observed_at"),
    *optional(Id, "run_id"),
    *optional(BigInteger, "observed", "expected_low", "expected_high"),
    *required(Text, "detail", "project"),
    *optional(Text, "node_name", "partition"),
    # It was recent and of the newest period when it was judged.
    *optional(Boolean, "is_news"),
    Index("ix_meta_anomalies_dataset_time", "dataset_key", "observed_at"),
    Index("ix_meta_anomalies_time", "observed_at"),
)

volume_checks = Table(
    "meta_volume_checks",
    metadata,
    key("load_id"),
    *required(Id, "dataset_key", "series_key"),
    *required(Text, "project", "environment"),
    *optional(Id, "run_id"),
    *optional(Text, "node_name", "partition"),
    *required(Timestamp, "observed_at"),
    *required(BigInteger, "row_count"),
    *optional(BigInteger, "expected", "expected_low", "expected_high"),
    *required(Boolean, "is_anomaly"),
    Index("ix_meta_volume_dataset_time", "dataset_key", "observed_at"),
)

#: The unusual volumes that somebody has called expected.
expected_loads = Table(
    "meta_expected_loads",
    metadata,
    key("load_id"),
    *required(Id, "dataset_key", "name_key", "series_key"),
    *required(Text, "project", "environment"),
    *optional(Text, "partition"),
    # `began_at` is the time of the first anomaly in its streak.
    *required(Timestamp, "observed_at", "began_at"),
    *required(BigInteger, "row_count"),
    Index("ix_meta_expected_dataset", "dataset_key"),
)

#: Rows are only added, under random ids, so that writers of one dataset need no common lock.
unjudged_writes = Table(
    "meta_unjudged_writes",
    metadata,
    key("entry_id"),
    *required(Id, "dataset_key"),
    *required(Timestamp, "judge_from"),
    *optional(Timestamp, "judge_before"),
    # A mapped node is judged when its run has ended.
    *optional(Id, "waits_for_run_id"),
)

#: How far each dataset's writes have been added to its pages.
baselines = Table(
    "meta_baselines",
    metadata,
    key("dataset_key"),
    *required(Timestamp, "checkpoint_at", "kept_from", "settled_before", "last_load_at"),
    # It is trusted while that entry is in meta_unjudged_writes, and cleanup has deleted nothing of it.
    *required(Id, "marker_id", "horizons_id"),
    *required(Text, "checkpoint_json"),
)

baseline_pages = Table(
    "meta_baseline_pages",
    metadata,
    key("page_id"),
    *required(Id, "dataset_key"),
    # None of its loads was written after this.
    *required(Timestamp, "last_at"),
    *required(Text, "content"),
    Index("ix_meta_baseline_pages_dataset", "dataset_key", "last_at"),
)
