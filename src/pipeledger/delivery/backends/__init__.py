"""The two backends of a store: SQL, and HTTP to `pipeledger serve`."""
