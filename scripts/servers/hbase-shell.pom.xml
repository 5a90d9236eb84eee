<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>rowferry</groupId>
  <artifactId>hbase-shell</artifactId>
  <version>0</version>
  <packaging>pom</packaging>
  <dependencies>
    <!-- Its scripts alone. They run on the server's jars. -->
    <dependency>
      <groupId>org.apache.hbase</groupId>
      <artifactId>hbase-shell</artifactId>
      <version>2.4.17</version>
      <exclusions>
        <exclusion>
          <groupId>*</groupId>
          <artifactId>*</artifactId>
        </exclusion>
      </exclusions>
    </dependency>
    <dependency>
      <groupId>org.jruby</groupId>
      <artifactId>jruby-complete</artifactId>
      <version>9.3.13.0</version>
    </dependency>
  </dependencies>
</project>
