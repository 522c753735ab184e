"""Publishing: deciding what goes out, then uploading it."""
