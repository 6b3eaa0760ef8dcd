"""Files to raw cells, and back."""

from dubito.common.installed import FILES, require

require("Reading or writing a table's file", "pyarrow", "chardet", remedy=FILES)
