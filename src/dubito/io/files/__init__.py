"""This package reads files into raw cells, and writes tables to files."""

from dubito.common.installed import FILES, require

require("Reading or writing a table's file", "pyarrow", "chardet", remedy=FILES)
