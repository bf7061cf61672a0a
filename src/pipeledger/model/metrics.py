"""The names of the node metrics that pipeledger itself records."""

#: How many of a task's SQL statements could not be read.
UNPARSED_SQL = "sql_statements_unparsed"
