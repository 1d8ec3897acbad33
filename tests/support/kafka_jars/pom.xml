<!-- The jars of a real Apache Kafka broker, for the Kafka tests. -->
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>refold</groupId>
  <artifactId>test-kafka</artifactId>
  <version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId>
      <artifactId>kafka_2.13</artifactId>
      <version>4.4.0</version>
    </dependency>
  </dependencies>
</project>
