"""The Kafka client alone: read each event and label, and publish a fixed prediction an event."""

import time

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition

from benchmarks.worker import task

PREDICTION = (
    b'{"id":"12345","stream":"s1","label":"c1","probabilities":{"c0":0.12345678,"c1":0.8765432},'
    b'"model":"blend","labels_learned":12345,"app":"streamproc"}'
)
BATCH = 2000
BATCHES_A_TRANSACTION = 10


def main(names: dict, events: int) -> None:
    cluster = {"bootstrap.servers": names["brokers"]}
    reading = {"group.id": names["app"], "enable.auto.commit": False, "fetch.queue.backoff.ms": 10}
    consumer = Consumer(cluster | reading)
    writing = {"transactional.id": names["app"], "linger.ms": 50, "retry.backoff.ms": 10}
    producer = Producer(cluster | writing)
    producer.init_transactions()
    features, predictions = names["features_topic"], names["predictions_topic"]
    inputs = [
        TopicPartition(each, 0, OFFSET_BEGINNING) for each in (features, names["labels_topic"])
    ]

    started, read, predicted = time.process_time(), 0, 0
    consumer.assign(inputs)
    while read < 2 * events:
        producer.begin_transaction()
        for _ in range(BATCHES_A_TRANSACTION):
            for message in consumer.consume(BATCH, 0.005):
                message.value()
                read += 1
                if message.topic() == features:
                    producer.produce(predictions, PREDICTION, message.key())
                    predicted += 1
        positions = [each for each in consumer.position(inputs) if each.offset >= 0]
        producer.send_offsets_to_transaction(positions, consumer.consumer_group_metadata())
        producer.commit_transaction()
    task.report(time.process_time() - started, predicted, read - predicted)
    consumer.close()


if __name__ == "__main__":
    main(**task.read())
