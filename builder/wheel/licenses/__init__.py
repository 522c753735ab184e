"""The licences of what a wheel bundles."""
