import java.io.BufferedReader;
import java.io.BufferedWriter;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.OutputStreamWriter;
import java.io.UncheckedIOException;
import java.io.Writer;
import java.math.BigDecimal;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.List;
import java.util.Random;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hbase.Cell;
import org.apache.hadoop.hbase.CellUtil;
import org.apache.hadoop.hbase.HBaseConfiguration;
import org.apache.hadoop.hbase.HRegionLocation;
import org.apache.hadoop.hbase.NamespaceDescriptor;
import org.apache.hadoop.hbase.ServerName;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.Admin;
import org.apache.hadoop.hbase.client.ColumnFamilyDescriptorBuilder;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.ConnectionFactory;
import org.apache.hadoop.hbase.client.Delete;
import org.apache.hadoop.hbase.client.Put;
import org.apache.hadoop.hbase.client.RegionInfo;
import org.apache.hadoop.hbase.client.RegionLocator;
import org.apache.hadoop.hbase.client.Result;
import org.apache.hadoop.hbase.client.ResultScanner;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.client.Table;
import org.apache.hadoop.hbase.client.TableDescriptorBuilder;
import org.apache.hadoop.hbase.security.access.Permission;
import org.apache.hadoop.hbase.security.access.UserPermission;
import org.apache.hadoop.hbase.util.Bytes;

/**
 * HBase's own client, for the tests. Each connection brings one line of words between tabs, and
 * gets lines back. The last is "ok" or "error" and its cause. Bytes go out in hex.
 */
public final class HbaseTool {
  private static final HexFormat HEX = HexFormat.of();

  private final Connection hbase;
  private final Admin admin;
  private final Writer out;

  private HbaseTool(Connection hbase, Admin admin, Writer out) {
    this.hbase = hbase;
    this.admin = admin;
    this.out = out;
  }

  public static void main(String[] arguments) throws IOException {
    Configuration settings = HBaseConfiguration.create();
    int port = Integer.parseInt(arguments[0]);
    try (Connection hbase = ConnectionFactory.createConnection(settings);
        ServerSocket listener = new ServerSocket(port, 50, InetAddress.getLoopbackAddress())) {
      while (true) {
        Socket socket = listener.accept();
        new Thread(() -> serve(hbase, socket)).start();
      }
    }
  }

  private static void serve(Connection hbase, Socket socket) {
    try (socket;
        Admin admin = hbase.getAdmin();
        Writer out =
            new BufferedWriter(
                new OutputStreamWriter(socket.getOutputStream(), StandardCharsets.UTF_8))) {
      var in = new InputStreamReader(socket.getInputStream(), StandardCharsets.UTF_8);
      String[] words = new BufferedReader(in).readLine().split("\t", -1);
      try {
        new HbaseTool(hbase, admin, out).run(words[0], Arrays.copyOfRange(words, 1, words.length));
        out.write("ok\n");
      } catch (Exception failure) {
        out.write("error " + failure.toString().replace('\n', ' ') + "\n");
      }
    } catch (IOException failure) {
      throw new UncheckedIOException(failure);
    }
  }

  private void run(String command, String[] words) throws Exception {
    switch (command) {
      case "tables" -> {
        for (TableName table : admin.listTableNames()) {
          if (table.getNamespaceAsString().equals(words[0])) {
            line(table.getQualifierAsString());
          }
        }
      }
      case "create_namespace" -> admin.createNamespace(NamespaceDescriptor.create(words[0]).build());
      case "grant" -> {
        var actions = Bytes.toBytes(words[1]);
        var permission = Permission.newBuilder(words[2]).withActionCodes(actions).build();
        admin.grant(new UserPermission(words[0], permission), false);
      }
      case "to_bytes" -> line(HEX.formatHex(toBytes(words[0], words[1])));
      case "salt" -> {
        int hash = Arrays.hashCode(HEX.parseHex(words[0]));
        line(Integer.toString(Math.abs(hash % Integer.parseInt(words[1]))));
      }
      default -> onTable(command, TableName.valueOf(words[0]), words);
    }
  }

  private void onTable(String command, TableName table, String[] words) throws Exception {
    // Two servers may each say that a region has moved to the other, and this client believes them.
    try (RegionLocator locator = hbase.getRegionLocator(table)) {
      locator.clearRegionLocationCache();
    }
    switch (command) {
      case "rows" -> rows(table, words[1]);
      case "cells" -> cells(table);
      case "put" -> {
        long millis = words.length > 5 ? Long.parseLong(words[5]) : System.currentTimeMillis();
        Put put = new Put(Bytes.toBytes(words[1]), millis);
        put.addColumn(Bytes.toBytes(words[2]), Bytes.toBytes(words[3]), Bytes.toBytes(words[4]));
        try (Table open = hbase.getTable(table)) {
          open.put(put);
        }
      }
      case "delete" -> {
        try (Table open = hbase.getTable(table)) {
          open.delete(new Delete(Bytes.toBytes(words[1])));
        }
      }
      case "create" -> create(table, Arrays.copyOfRange(words, 1, words.length));
      case "describe" -> line(admin.getDescriptor(table).toString().replace('\n', ' '));
      case "set" -> {
        var family = admin.getDescriptor(table).getColumnFamily(Bytes.toBytes(words[1]));
        var changed = ColumnFamilyDescriptorBuilder.newBuilder(family).setValue(words[2], words[3]);
        admin.modifyColumnFamily(table, changed.build());
      }
      case "delete_family" -> admin.deleteColumnFamily(table, Bytes.toBytes(words[1]));
      case "revoke" ->
          admin.revoke(new UserPermission(words[1], Permission.newBuilder(table).build()));
      case "disable" -> admin.disableTable(table);
      case "enable" -> admin.enableTable(table);
      case "drop" -> {
        admin.disableTable(table);
        admin.deleteTable(table);
      }
      case "regions" -> {
        try (RegionLocator locator = hbase.getRegionLocator(table)) {
          for (HRegionLocation at : locator.getAllRegionLocations()) {
            line(HEX.formatHex(at.getRegion().getStartKey()));
          }
        }
      }
      case "split" -> admin.split(table, Bytes.toBytes(words[1]));
      case "move" -> move(table, new Random(Long.parseLong(words[1])));
      case "compact" -> compact(table);
      default -> throw new IllegalArgumentException(command);
    }
  }

  /** Each row's key, and then the qualifier and value of each cell that a reader sees. */
  private void rows(TableName table, String family) throws IOException {
    Scan scan = new Scan().addFamily(Bytes.toBytes(family)).setCacheBlocks(false);
    try (Table open = hbase.getTable(table);
        ResultScanner rows = open.getScanner(scan)) {
      for (Result row : rows) {
        out.write(HEX.formatHex(row.getRow()));
        for (Cell cell : row.rawCells()) {
          out.write("\t" + HEX.formatHex(CellUtil.cloneQualifier(cell)));
          out.write("\t" + HEX.formatHex(CellUtil.cloneValue(cell)));
        }
        out.write("\n");
      }
    }
  }

  /** Every stored version and delete marker. */
  private void cells(TableName table) throws IOException {
    try (Table open = hbase.getTable(table);
        ResultScanner rows = open.getScanner(new Scan().setRaw(true).readAllVersions())) {
      for (Result row : rows) {
        for (Cell cell : row.rawCells()) {
          String column =
              Bytes.toStringBinary(CellUtil.cloneFamily(cell))
                  + ":"
                  + Bytes.toStringBinary(CellUtil.cloneQualifier(cell));
          String key = Bytes.toStringBinary(row.getRow());
          line(cell.getType() + " " + key + " " + column + " " + cell.getTimestamp());
        }
      }
    }
  }

  /** A word is a family, or NAME=VALUE: a setting of the last family, or before any, the table's. */
  private void create(TableName table, String[] words) throws IOException {
    TableDescriptorBuilder schema = TableDescriptorBuilder.newBuilder(table);
    List<ColumnFamilyDescriptorBuilder> families = new ArrayList<>();
    for (String word : words) {
      String[] setting = word.split("=", 2);
      if (setting.length == 1) {
        families.add(ColumnFamilyDescriptorBuilder.newBuilder(Bytes.toBytes(word)));
      } else if (families.isEmpty()) {
        schema.setValue(setting[0], setting[1]);
      } else if (word.startsWith("hbase.")) {
        families.get(families.size() - 1).setConfiguration(setting[0], setting[1]);
      } else {
        families.get(families.size() - 1).setValue(setting[0], setting[1]);
      }
    }
    families.forEach(family -> schema.setColumnFamily(family.build()));
    admin.createTable(schema.build());
  }

  /** Moves one region to another server. */
  private void move(TableName table, Random random) throws IOException {
    try (RegionLocator locator = hbase.getRegionLocator(table)) {
      List<HRegionLocation> regions = locator.getAllRegionLocations();
      HRegionLocation chosen = regions.get(random.nextInt(regions.size()));
      List<ServerName> others = new ArrayList<>(admin.getRegionServers());
      others.remove(chosen.getServerName());
      admin.move(chosen.getRegion().getEncodedNameAsBytes(), others.get(0));
    }
  }

  /** Returns once every region has had a major compaction. */
  private void compact(TableName table) throws IOException, InterruptedException {
    admin.flush(table);
    long started = System.currentTimeMillis();
    for (RegionInfo region : admin.getRegions(table)) {
      byte[] name = region.getRegionName();
      while (hasFiles(table, name)
          && admin.getLastMajorCompactionTimestampForRegion(name) < started) {
        admin.majorCompactRegion(name);
        Thread.sleep(300);
      }
    }
  }

  private boolean hasFiles(TableName table, byte[] region) throws IOException {
    for (ServerName server : admin.getRegionServers()) {
      for (var metrics : admin.getRegionMetrics(server, table)) {
        if (Arrays.equals(metrics.getRegionName(), region) && metrics.getStoreFileCount() > 0) {
          return true;
        }
      }
    }
    return false;
  }

  private static byte[] toBytes(String type, String text) {
    return switch (type) {
      case "boolean" -> Bytes.toBytes(Boolean.parseBoolean(text));
      case "int" -> Bytes.toBytes(Integer.parseInt(text));
      case "long" -> Bytes.toBytes(Long.parseLong(text));
      case "float" -> Bytes.toBytes(Float.parseFloat(text));
      case "double" -> Bytes.toBytes(Double.parseDouble(text));
      case "decimal" -> Bytes.toBytes(new BigDecimal(text));
      case "string" -> Bytes.toBytes(text);
      default -> throw new IllegalArgumentException(type);
    };
  }

  private void line(String text) throws IOException {
    out.write(text + "\n");
  }
}
