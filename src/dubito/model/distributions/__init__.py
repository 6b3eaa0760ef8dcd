"""The distribution of an observation, given one draw of the network."""
