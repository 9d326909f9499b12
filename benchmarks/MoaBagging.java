import com.yahoo.labs.samoa.instances.Attribute;
import com.yahoo.labs.samoa.instances.DenseInstance;
import com.yahoo.labs.samoa.instances.Instance;
import com.yahoo.labs.samoa.instances.Instances;
import com.yahoo.labs.samoa.instances.InstancesHeader;
import java.io.BufferedInputStream;
import java.io.DataInputStream;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;
import moa.classifiers.meta.OzaBag;

/** Times MOA's bagging of 10 Hoeffding trees on each stream that moa.py writes to its input. */
public class MoaBagging {
  public static void main(String[] arguments) throws IOException {
    var input = new DataInputStream(new BufferedInputStream(System.in));
    for (int streams = input.readInt(); streams > 0; streams--) {
      Instance[] rows = new Instance[input.readInt()];
      InstancesHeader header = header(input.readInt(), input.readInt());
      int[] steps = new int[input.readInt()];
      for (int step = 0; step < steps.length; step++) steps[step] = input.readInt();
      for (int row = 0; row < rows.length; row++) {
        double[] values = new double[header.numAttributes()];
        for (int column = 0; column < values.length; column++) values[column] = input.readDouble();
        rows[row] = new DenseInstance(1, values);
        rows[row].setDataset(header);
      }
      seconds(header, rows, steps); // Lets the JIT compiler finish.
      System.out.println(seconds(header, rows, steps));
    }
  }

  static InstancesHeader header(int features, int classes) {
    List<Attribute> attributes = new ArrayList<>();
    for (int column = 0; column < features; column++) attributes.add(new Attribute("x" + column));
    attributes.add(new Attribute("y", IntStream.range(0, classes).mapToObj(c -> "c" + c).toList()));
    var header = new InstancesHeader(new Instances("stream", attributes, 0));
    header.setClassIndex(features);
    return header;
  }

  /** A step is a row to predict, or the complement of one to learn. Only this thread is counted. */
  static double seconds(InstancesHeader header, Instance[] rows, int[] steps) {
    var model = new OzaBag();
    model.baseLearnerOption.setValueViaCLIString("trees.HoeffdingTree -s GiniSplitCriterion");
    model.setModelContext(header);
    model.prepareForUse();
    var clock = ManagementFactory.getThreadMXBean();
    long start = clock.getCurrentThreadCpuTime();
    for (int step : steps) {
      if (step < 0) model.trainOnInstance(rows[~step]);
      else model.getVotesForInstance(rows[step]);
    }
    return (clock.getCurrentThreadCpuTime() - start) / 1e9;
  }
}
