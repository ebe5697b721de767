import io.cloudevents.CloudEvent;
import io.cloudevents.kafka.CloudEventDeserializer;
import java.time.Duration;
import java.util.*;
import java.util.concurrent.Future;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.*;

/** A Java client for tests: "produce BROKER TOPIC" reads one key per input line; "read BROKER TOPIC" prints events. */
public class Peer {
  public static void main(String[] args) throws Exception {
    Map<String, Object> config = Map.of("bootstrap.servers", args[1]);
    if (args[0].equals("produce")) {
      List<Future<RecordMetadata>> sent = new ArrayList<>();
      try (var producer = new KafkaProducer<>(config, new StringSerializer(), new StringSerializer())) {
        for (var keys = new Scanner(System.in, "UTF-8"); keys.hasNextLine(); ) {
          sent.add(producer.send(new ProducerRecord<>(args[2], keys.nextLine(), "")));
        }
      }
      for (var record : sent) System.out.println(record.get().partition());
      return;
    }
    try (var consumer = new KafkaConsumer<>(config, new StringDeserializer(), new CloudEventDeserializer())) {
      var partition = List.of(new TopicPartition(args[2], 0));
      consumer.assign(partition);
      consumer.seekToBeginning(partition);
      for (var record : consumer.poll(Duration.ofMinutes(1))) {
        CloudEvent e = record.value();
        System.out.println(String.join(" ", e.getId(), e.getSource().toString(), e.getType(),
            e.getDataContentType(), e.getTime().toString(),
            e.getExtension("tenant").toString(), Base64.getEncoder().encodeToString(e.getData().toBytes())));
      }
    }
  }
}
