"""Tables of transitions and logs: delimited text, workbooks, Parquet and data frames."""
