"""`make bench`: the CPU that exitgate and its peers spend on the same work, in the sealed lab."""
