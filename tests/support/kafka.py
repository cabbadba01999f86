"""Apache Kafka itself: one KRaft node on loopback."""

import base64
import contextlib
import datetime
import ipaddress
import subprocess
import time
import uuid

from tests.support.servers import Server, classpath, java
from tests.support.services import free_port

ARTIFACT = "org.apache.kafka:kafka_2.13:4.3.1"
USER, PASSWORD = "app", "kafka-secret"
_PROTOCOLS = "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL"


class Broker(Server):
    """With `secure`, it also listens for SASL over TLS, and for TLS with a client certificate."""

    def __init__(self, folder, *, secure=False):
        folder.mkdir(parents=True, exist_ok=True)
        path = classpath(ARTIFACT)
        self.ports = {"PLAINTEXT": free_port(), "CONTROLLER": free_port()}
        self.data = folder / "data"
        self.certificate = folder / "certificate.pem"
        self.key = folder / "key.pem"
        extra = self._security() if secure else {}
        listeners = {name: f"{name}://127.0.0.1:{port}" for name, port in self.ports.items()}
        properties = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "listeners": ",".join(listeners.values()),
            "advertised.listeners": ",".join(listeners.values()),
            "listener.security.protocol.map": _PROTOCOLS,
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": f"1@127.0.0.1:{self.ports['CONTROLLER']}",
            "log.dirs": self.data,
            "log.cleaner.dedupe.buffer.size": 8 << 20,
            "num.partitions": 4,
            "offsets.topic.num.partitions": 1,
            "offsets.topic.replication.factor": 1,
            "group.initial.rebalance.delay.ms": 0,
            "broker.session.timeout.ms": 6000,
            "broker.heartbeat.interval.ms": 500,
            **extra,
        }
        config = folder / "server.properties"
        config.write_text("".join(f"{name}={value}\n" for name, value in properties.items()))
        cluster = base64.urlsafe_b64encode(b"vqmon-test-kafka").rstrip(b"=").decode()
        scram = ["--add-scram", f"SCRAM-SHA-512=[name={USER},password={PASSWORD}]"] * secure
        formatting = java(path, "kafka.tools.StorageTool", "format", "-t", cluster, "-c", config)
        run = subprocess.run(formatting + scram, capture_output=True, text=True, timeout=300)
        assert run.returncode == 0, run.stdout + run.stderr
        super().__init__(
            java(path, "kafka.Kafka", config), self.ports["PLAINTEXT"], folder / "kafka.log"
        )
        self.address = f"127.0.0.1:{self.port}"

    def new_topic(self, partitions=4, **config):
        from kafka import KafkaAdminClient

        name = f"events-{uuid.uuid4().hex[:8]}"
        options = {"num_partitions": partitions, "replication_factor": 1, "configs": config}
        with contextlib.closing(KafkaAdminClient(bootstrap_servers=self.address)) as admin:
            admin.create_topics({name: options}, wait_for_metadata=True)
        return name

    def grow(self, topic, partitions):
        from kafka import KafkaAdminClient

        with contextlib.closing(KafkaAdminClient(bootstrap_servers=self.address)) as admin:
            admin.create_partitions({topic: partitions})
        time.sleep(1)  # until the broker's metadata has them

    def url(self, topic, listener="PLAINTEXT"):
        return f"kafka://127.0.0.1:{self.ports[listener]}/{topic}"

    def produce(self, topic, messages, partition=0):
        from kafka import KafkaProducer

        with contextlib.closing(KafkaProducer(bootstrap_servers=self.address)) as producer:
            for receipt in [
                producer.send(topic, value, b"k", partition=partition) for value in messages
            ]:
                receipt.get(timeout=60)

    def messages(self, topic):
        from kafka import KafkaConsumer, TopicPartition

        with contextlib.closing(KafkaConsumer(bootstrap_servers=self.address)) as consumer:
            partitions = [TopicPartition(topic, n) for n in consumer.partitions_for_topic(topic)]
            consumer.assign(partitions)
            consumer.seek_to_beginning()
            count = sum(consumer.end_offsets(partitions).values())
            found, deadline = [], time.monotonic() + 60
            while len(found) < count and time.monotonic() < deadline:
                found += [r for records in consumer.poll(500).values() for r in records]
        return found

    def committed(self, topic, group):
        """How many messages the group has committed."""
        from kafka import KafkaConsumer, TopicPartition

        consumer = KafkaConsumer(
            bootstrap_servers=self.address, group_id=group, enable_auto_commit=False
        )
        with contextlib.closing(consumer):
            numbers = consumer.partitions_for_topic(topic)
            return sum(consumer.committed(TopicPartition(topic, n)) or 0 for n in numbers)

    def _security(self):
        write_certificate(self.certificate, self.key)
        keystore = self.key.with_name("keystore.pem")
        keystore.write_bytes(self.key.read_bytes() + self.certificate.read_bytes())
        self.ports |= {"SASL_SSL": free_port(), "SSL": free_port()}
        module = "org.apache.kafka.common.security"
        return {
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": keystore,
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.certificate,
            "listener.name.ssl.ssl.client.auth": "required",
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
            "listener.name.sasl_ssl.plain.sasl.jaas.config": (
                f'{module}.plain.PlainLoginModule required user_{USER}="{PASSWORD}";'
            ),
            "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": (
                f"{module}.scram.ScramLoginModule required;"
            ),
        }


def write_certificate(certificate_file, key_file):
    """A self-signed certificate for 127.0.0.1."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "vqmon test")])
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    address = x509.IPAddress(ipaddress.ip_address("127.0.0.1"))
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([address]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    certificate_file.write_bytes(certificate.public_bytes(pem))
    key_file.write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
