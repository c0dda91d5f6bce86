"""CSV, Parquet and Excel files as tables, with no set-up."""
