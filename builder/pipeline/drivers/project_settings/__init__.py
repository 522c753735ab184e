"""Reading a project's settings for cibuildwheel. Two drivers, checkouts and porting all read them here."""
