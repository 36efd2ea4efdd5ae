"""Private: timing bundles here or over SSH, the depthwise study, and reports."""
