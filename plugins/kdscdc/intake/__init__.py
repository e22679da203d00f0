"""SQS, Kafka and files into landing."""
