"""The two ways to reach a store: SQL, and HTTP to `pipeledger serve`."""
