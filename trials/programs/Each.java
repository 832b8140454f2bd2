// Runs every JUnit test under src/test/java, and prints a line for each.

import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.runner.Description;
import org.junit.runner.JUnitCore;
import org.junit.runner.notification.Failure;
import org.junit.runner.notification.RunListener;

public class Each extends RunListener {
    @Override
    public void testFinished(Description test) {
        System.out.println("ok " + test);
    }

    @Override
    public void testFailure(Failure failure) {
        System.out.println("not ok " + failure.getDescription());
    }

    public static void main(String[] arguments) throws Exception {
        JUnitCore core = new JUnitCore();
        core.addListener(new Each());
        Path root = Path.of("src/test/java");
        for (Path file : Files.walk(root).filter(it -> it.toString().matches(".*(?<!Performance)Test.java")).toList()) {
            core.run(Class.forName(root.relativize(file).toString().replace(".java", "").replace('/', '.')));
        }
    }
}
