"""The SQLite file in which the server keeps reviews: its layout, its migration, its approvals."""
