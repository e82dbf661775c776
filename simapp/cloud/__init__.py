"""S3, SQS and local folders, behind one retry policy."""
