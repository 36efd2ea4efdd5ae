"""Private: timing bundles, the depthwise study, and reports."""
