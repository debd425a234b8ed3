import com.aixcode.autoTest.evaluation.*;
import java.io.PrintStream;
import java.util.Scanner;

/** Reads a mark and a task's id, runs that task's tests on the answer, and prints the mark with the verdict. */
public class AixBenchRunner {
    // Naming each task's tests here makes javac build them from the clone's sources.
    static final Class<?>[] TASKS = {/* tasks */};

    public static void main(String[] arguments) throws Exception {
        Scanner order = new Scanner(System.in);
        String mark = order.next();
        Class<?> task = Class.forName("com.aixcode.autoTest.evaluation.Evaluation" + order.next());
        PrintStream out = System.out;
        Object tests = task.getConstructor(String.class, String.class).newInstance("sagkit", "Answer");
        int[] counts = (int[]) task.getMethod("evaluation").invoke(tests);
        System.err.println("\n" + counts[0] + " of " + counts[1] + " cases passed");
        out.println("\n" + mark + (counts[0] == counts[1] && counts[1] > 0 ? " passed" : " wrong_answer"));
        out.flush();
        // Some tests leave threads running.
        Runtime.getRuntime().halt(0);
    }
}
