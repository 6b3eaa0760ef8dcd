"""From arguments and a table to a fitted model, and from that to an updated one."""
