<project xmlns="http://maven.apache.org/POM/4.0.0">
  <!-- Lists Apache Kafka's own jars, for machines without Docker. Nothing is built. -->
  <modelVersion>4.0.0</modelVersion>
  <groupId>streamproc</groupId>
  <artifactId>test-broker</artifactId>
  <version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId>
      <artifactId>kafka_2.13</artifactId>
      <version>4.1.2</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId>
      <artifactId>slf4j-simple</artifactId>
      <version>1.7.36</version>
    </dependency>
  </dependencies>
</project>
