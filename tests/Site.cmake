# What a site meets first: its launcher, and the check of its network.
