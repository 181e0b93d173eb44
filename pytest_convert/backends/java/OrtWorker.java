import ai.onnxruntime.NodeInfo;
import ai.onnxruntime.OnnxJavaType;
import ai.onnxruntime.OnnxTensor;
import ai.onnxruntime.OnnxValue;
import ai.onnxruntime.OrtEnvironment;
import ai.onnxruntime.OrtException;
import ai.onnxruntime.OrtSession;
import ai.onnxruntime.OrtSession.SessionOptions;
import ai.onnxruntime.OrtSession.SessionOptions.OptLevel;
import ai.onnxruntime.TensorInfo;
import ai.onnxruntime.platform.Fp16Conversions;
import java.io.BufferedInputStream;
import java.io.BufferedOutputStream;
import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.EOFException;
import java.io.FileDescriptor;
import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.FloatBuffer;
import java.nio.ShortBuffer;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.StringJoiner;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;

/**
 * Runs one ONNX model through ai.onnxruntime, for a process that speaks the format of wire.py.
 *
 * <p>It answers load, run, unload and probe_cuda, and halts when its input ends. It needs Java 11,
 * and nothing but ONNX Runtime's jar.
 */
public final class OrtWorker {
  private static final Map<String, OptLevel> LEVELS =
      Map.of(
          "none", OptLevel.NO_OPT,
          "basic", OptLevel.BASIC_OPT,
          "extended", OptLevel.EXTENDED_OPT,
          "all", OptLevel.ALL_OPT);
  private static final String CPU_ONLY = "it runs on the CPU only";

  private final OrtEnvironment environment = OrtEnvironment.getEnvironment();
  /** One for each input, reused, since only a garbage collection frees a direct buffer. */
  private final Map<String, ByteBuffer> buffers = new HashMap<>();

  private OrtSession session;
  private Map<String, NodeInfo> inputs;

  private OrtWorker() throws OrtException {
    environment.setTelemetry(false);
  }

  public static void main(String[] arguments) {
    System.setOut(System.err);
    try {
      OutputStream replies = replies();
      OrtWorker worker = new OrtWorker();
      if (List.of(arguments).contains("--versions")) {
        replies.write(Json.encode(worker.versions()));
      } else {
        worker.serve(new DataOutputStream(new BufferedOutputStream(replies)));
      }
    } catch (Throwable error) {
      die(error);
    }
    // Unlike exit, this leaves the unpacked native libraries for the next JVM.
    Runtime.getRuntime().halt(0);
  }

  /** The file that the property `replies` names, or else standard output. */
  private static OutputStream replies() throws IOException {
    String path = System.getProperty("replies");
    return path == null ? new FileOutputStream(FileDescriptor.out) : new FileOutputStream(path);
  }

  /** Ends the JVM, with the innermost cause as the last line that it printed. */
  private static void die(Throwable error) {
    while (error.getCause() != null) {
      error = error.getCause();
    }
    System.err.println(error);
    Runtime.getRuntime().halt(1);
  }

  private Map<String, String> versions() {
    StringJoiner java = new StringJoiner(".");
    for (int number : Runtime.version().version()) {
      java.add(Integer.toString(number));
    }
    return Map.of("onnxruntime-java", environment.getVersion(), "java", java.toString());
  }

  private void serve(DataOutputStream replies) throws IOException, InterruptedException {
    BlockingQueue<Message> requests = new LinkedBlockingQueue<>();
    new Listener(requests).start();
    while (true) {
      Message request = requests.take();
      Message reply;
      try {
        reply = answer(request);
      } catch (Exception | OutOfMemoryError error) {
        List<String> told = List.of(error.getClass().getSimpleName(), "" + error.getMessage());
        reply = new Message(Map.of("errors", List.of(told)), List.of());
      }
      reply.write(replies);
    }
  }

  private Message answer(Message request) throws IOException, OrtException {
    String function = (String) request.body.get("function");
    Map<?, ?> arguments = (Map<?, ?>) request.body.get("arguments");
    switch (function) {
      case "load":
        if (!"cpu".equals(arguments.get("device"))) {
          throw new NoDevice(CPU_ONLY);
        }
        load((String) arguments.get("path"), (Map<?, ?>) arguments.get("settings"));
        Object names = Map.of("inputs", inputs.keySet(), "outputs", session.getOutputNames());
        return Message.reply(names, List.of());
      case "run":
        return Message.reply(null, run((List<?>) arguments.get("names"), request.arrays));
      case "unload":
        session.close();
        return Message.reply(null, List.of());
      case "probe_cuda":
        throw new NoDevice(CPU_ONLY);
      default:
        throw new UnsupportedOperationException("there is no function " + function);
    }
  }

  private void load(String path, Map<?, ?> settings) throws IOException, OrtException {
    // The options must outlive the session, so they are never closed.
    SessionOptions options = new SessionOptions();
    Object level = settings.get("optimization");
    options.setOptimizationLevel(LEVELS.get(level == null ? "all" : level));
    Object threads = settings.get("threads");
    if (threads instanceof Integer) {
      options.setIntraOpNumThreads((Integer) threads);
    } else if (threads != null) {
      throw new BadSetting("setting 'threads' must be a number of threads, not " + threads);
    }
    // Idle threads would otherwise spin while PyTorch and the other targets need the cores.
    options.addConfigEntry("session.intra_op.allow_spinning", "0");
    if (path.codePointCount(0, path.length()) == path.length()) {
      session = environment.createSession(path, options);
    } else {
      // JNI garbles characters past U+FFFF. Where the model happens to lie is no fault of its own.
      Path model = Path.of(path);
      Path link = Files.createSymbolicLink(Path.of("weights"), model.getParent());
      options.addConfigEntry("session.model_external_initializers_file_folder_path", "" + link);
      session = environment.createSession(Files.readAllBytes(model), options);
    }
    inputs = session.getInputInfo();
  }

  private List<Array> run(List<?> names, List<Array> arrays) throws OrtException {
    Map<String, OnnxTensor> feeds = new LinkedHashMap<>();
    try {
      for (int i = 0; i < names.size(); i++) {
        String name = (String) names.get(i);
        feeds.put(name, toTensor(name, arrays.get(i)));
      }
      List<Array> outputs = new ArrayList<>();
      try (OrtSession.Result result = session.run(feeds)) {
        for (Map.Entry<String, OnnxValue> output : result) {
          outputs.add(toArray(output.getKey(), output.getValue()));
        }
      }
      return outputs;
    } finally {
      OnnxValue.close(feeds);
    }
  }

  private OnnxTensor toTensor(String name, Array array) throws OrtException {
    if (array.dtype.javaType == null) {
      throw new OrtException(
          "input '" + name + "' is " + array.dtype + ", and the Java API cannot make such a tensor");
    }
    ByteBuffer buffer = buffers.get(name);
    if (buffer == null || buffer.capacity() < array.bytes.length) {
      buffer = ByteBuffer.allocateDirect(array.bytes.length).order(ByteOrder.nativeOrder());
      buffers.put(name, buffer);
    }
    buffer.clear().put(array.bytes).flip();
    if (array.dtype == Dtype.FLOAT32 && isBfloat16(inputs.get(name).getInfo())) {
      ShortBuffer narrow = Fp16Conversions.convertFloatBufferToBf16Buffer(buffer.asFloatBuffer());
      buffer.limit(Short.BYTES * narrow.remaining()).asShortBuffer().put(narrow);
      return OnnxTensor.createTensor(environment, buffer, array.shape, OnnxJavaType.BFLOAT16);
    }
    return OnnxTensor.createTensor(environment, buffer, array.shape, array.dtype.javaType);
  }

  private static Array toArray(String name, OnnxValue value) throws OrtException {
    if (!(value instanceof OnnxTensor)) {
      throw new OrtException("output '" + name + "' is not a tensor of numbers");
    }
    OnnxTensor tensor = (OnnxTensor) value;
    TensorInfo info = tensor.getInfo();
    if (isBfloat16(info)) { // As float32, which holds each value exactly, and which numpy knows.
      FloatBuffer floats = tensor.getFloatBuffer();
      ByteBuffer bytes = ByteBuffer.allocate(Dtype.FLOAT32.bytesFor(info.getShape()));
      bytes.order(ByteOrder.nativeOrder()).asFloatBuffer().put(floats);
      return new Array(Dtype.FLOAT32, info.getShape(), bytes.array());
    }
    // The Java type would not do: it is the same for a signed and an unsigned integer.
    String onnxType = info.onnxType.name().replace("ONNX_TENSOR_ELEMENT_DATA_TYPE_", "");
    for (Dtype dtype : Dtype.values()) {
      if (dtype.onnxType.equals(onnxType)) {
        return new Array(dtype, info.getShape(), tensor.getByteBuffer().array());
      }
    }
    String type = onnxType.toLowerCase(Locale.ROOT);
    throw new OrtException(
        "output '" + name + "' is " + type + ", which the Java API cannot read as numbers");
  }

  private static boolean isBfloat16(Object info) {
    return info instanceof TensorInfo && ((TensorInfo) info).type == OnnxJavaType.BFLOAT16;
  }

  /** Reads requests in a thread of its own, so that their end also ends a call that hangs. */
  private static final class Listener extends Thread {
    private final BlockingQueue<Message> requests;

    Listener(BlockingQueue<Message> requests) {
      this.requests = requests;
    }

    @Override
    public void run() {
      FileInputStream standardInput = new FileInputStream(FileDescriptor.in);
      DataInputStream input = new DataInputStream(new BufferedInputStream(standardInput));
      try {
        while (true) {
          requests.add(Message.read(input));
        }
      } catch (EOFException end) {
        Runtime.getRuntime().halt(0);
      } catch (Throwable error) {
        die(error);
      }
    }
  }

  /** The other side knows this error and the next by their names. */
  private static final class NoDevice extends RuntimeException {
    private static final long serialVersionUID = 1;

    NoDevice(String message) {
      super(message);
    }
  }

  private static final class BadSetting extends RuntimeException {
    private static final long serialVersionUID = 1;

    BadSetting(String message) {
      super(message);
    }
  }

  /** A dtype as numpy, ONNX and the Java API name it. The API can read some that it cannot make. */
  private enum Dtype {
    BOOL('b', 1, "BOOL", OnnxJavaType.BOOL),
    INT8('i', 1, "INT8", OnnxJavaType.INT8),
    INT16('i', 2, "INT16", OnnxJavaType.INT16),
    INT32('i', 4, "INT32", OnnxJavaType.INT32),
    INT64('i', 8, "INT64", OnnxJavaType.INT64),
    UINT8('u', 1, "UINT8", OnnxJavaType.UINT8),
    UINT16('u', 2, "UINT16", null),
    UINT32('u', 4, "UINT32", null),
    UINT64('u', 8, "UINT64", null),
    FLOAT16('f', 2, "FLOAT16", OnnxJavaType.FLOAT16),
    FLOAT32('f', 4, "FLOAT", OnnxJavaType.FLOAT),
    FLOAT64('f', 8, "DOUBLE", OnnxJavaType.DOUBLE);

    final String code;
    final int size;
    final String onnxType;
    final OnnxJavaType javaType;

    Dtype(char kind, int size, String onnxType, OnnxJavaType javaType) {
      String order = ByteOrder.nativeOrder() == ByteOrder.LITTLE_ENDIAN ? "<" : ">";
      this.code = (size == 1 ? "|" : order) + kind + size;
      this.size = size;
      this.onnxType = onnxType;
      this.javaType = javaType;
    }

    static Dtype of(String code) {
      for (Dtype dtype : values()) {
        if (dtype.code.equals(code)) {
          return dtype;
        }
      }
      throw new IllegalArgumentException("the Java API has no tensors of numpy's dtype " + code);
    }

    int bytesFor(long[] shape) {
      long bytes = size;
      for (long length : shape) {
        bytes *= length;
      }
      if (bytes > Integer.MAX_VALUE) {
        throw new IllegalArgumentException("a Java buffer holds 2 GiB, not " + bytes + " bytes");
      }
      return (int) bytes;
    }

    @Override
    public String toString() {
      return name().toLowerCase(Locale.ROOT);
    }
  }

  private static final class Array {
    final Dtype dtype;
    final long[] shape;
    final byte[] bytes;

    Array(Dtype dtype, long[] shape, byte[] bytes) {
      this.dtype = dtype;
      this.shape = shape;
      this.bytes = bytes;
    }
  }

  /** A header's length, the header as JSON, and then the bytes of each array that it lists. */
  private static final class Message {
    final Map<?, ?> body;
    final List<Array> arrays;

    Message(Map<?, ?> body, List<Array> arrays) {
      this.body = body;
      this.arrays = arrays;
    }

    static Message reply(Object value, List<Array> arrays) {
      Map<String, Object> body = new HashMap<>();
      body.put("value", value);
      return new Message(body, arrays);
    }

    static Message read(DataInputStream input) throws IOException {
      List<?> header = (List<?>) Json.decode(readBytes(input, input.readInt()));
      List<Array> arrays = new ArrayList<>();
      for (Object item : (List<?>) header.get(1)) {
        List<?> layout = (List<?>) item;
        Dtype dtype = Dtype.of((String) layout.get(0));
        List<?> lengths = (List<?>) layout.get(1);
        long[] shape = new long[lengths.size()];
        for (int axis = 0; axis < shape.length; axis++) {
          shape[axis] = ((Number) lengths.get(axis)).longValue();
        }
        arrays.add(new Array(dtype, shape, readBytes(input, dtype.bytesFor(shape))));
      }
      return new Message((Map<?, ?>) header.get(0), arrays);
    }

    private static byte[] readBytes(DataInputStream input, int count) throws IOException {
      byte[] bytes = new byte[count];
      input.readFully(bytes);
      return bytes;
    }

    void write(DataOutputStream output) throws IOException {
      List<Object> layouts = new ArrayList<>();
      for (Array array : arrays) {
        List<Long> shape = new ArrayList<>();
        for (long length : array.shape) {
          shape.add(length);
        }
        layouts.add(List.of(array.dtype.code, shape));
      }
      byte[] header = Json.encode(List.of(body, layouts));
      output.writeInt(header.length);
      output.write(header);
      for (Array array : arrays) {
        output.write(array.bytes);
      }
      output.flush();
    }
  }

  /** JSON as maps, lists, strings, numbers, booleans and null. It trusts its input to be valid. */
  private static final class Json {
    private final String text;
    private int position;

    private Json(String text) {
      this.text = text;
    }

    static Object decode(byte[] bytes) {
      return new Json(new String(bytes, StandardCharsets.UTF_8)).readValue();
    }

    static byte[] encode(Object value) {
      return format(value).getBytes(StandardCharsets.UTF_8);
    }

    private static String format(Object value) {
      if (value instanceof Map) {
        StringJoiner members = new StringJoiner(",", "{", "}");
        for (Map.Entry<?, ?> member : ((Map<?, ?>) value).entrySet()) {
          members.add(format(member.getKey()) + ":" + format(member.getValue()));
        }
        return members.toString();
      }
      if (value instanceof Collection) {
        StringJoiner items = new StringJoiner(",", "[", "]");
        for (Object item : (Collection<?>) value) {
          items.add(format(item));
        }
        return items.toString();
      }
      return value instanceof String ? quote((String) value) : String.valueOf(value);
    }

    private static String quote(String string) {
      StringBuilder quoted = new StringBuilder("\"");
      for (char character : string.toCharArray()) {
        if (character < ' ' || character == '"' || character == '\\') {
          quoted.append(String.format("\\u%04x", (int) character));
        } else {
          quoted.append(character);
        }
      }
      return quoted.append('"').toString();
    }

    private Object readValue() {
      if (skip('{')) {
        Map<Object, Object> members = new LinkedHashMap<>();
        while (!skip('}')) {
          Object key = readValue();
          skip(':');
          members.put(key, readValue());
          skip(',');
        }
        return members;
      }
      if (skip('[')) {
        List<Object> items = new ArrayList<>();
        while (!skip(']')) {
          items.add(readValue());
          skip(',');
        }
        return items;
      }
      return skip('"') ? readString() : readLiteral();
    }

    /** Moves past white space, and then past this character if it comes next. */
    private boolean skip(char character) {
      while (Character.isWhitespace(text.charAt(position))) {
        position++;
      }
      if (text.charAt(position) != character) {
        return false;
      }
      position++;
      return true;
    }

    private String readString() {
      StringBuilder string = new StringBuilder();
      for (char next = text.charAt(position++); next != '"'; next = text.charAt(position++)) {
        string.append(next == '\\' ? readEscape() : next);
      }
      return string.toString();
    }

    private char readEscape() {
      char letter = text.charAt(position++);
      if (letter == 'u') {
        position += 4;
        return (char) Integer.parseInt(text, position - 4, position, 16);
      }
      int index = "bfnrt".indexOf(letter);
      return index < 0 ? letter : "\b\f\n\r\t".charAt(index);
    }

    private Object readLiteral() {
      int start = position;
      while (",]} ".indexOf(text.charAt(position)) < 0) {
        position++;
      }
      String literal = text.substring(start, position);
      if (literal.equals("null")) {
        return null;
      }
      if (literal.equals("true") || literal.equals("false")) {
        return Boolean.valueOf(literal);
      }
      try {
        return Integer.valueOf(literal);
      } catch (NumberFormatException notAnInt) {
        return Double.valueOf(literal);
      }
    }
  }
}
