"""Online learning on Kafka, for streams whose labels come late."""
