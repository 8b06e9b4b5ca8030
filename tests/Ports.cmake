# What ranks publish at start-up, and ports that do not fit or lead nowhere.
