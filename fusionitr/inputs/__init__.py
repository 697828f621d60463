"""The edge: tables and labels are checked and become arrays here, once."""
