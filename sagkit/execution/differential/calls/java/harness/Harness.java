package sagkit;

import java.io.*;
import java.lang.management.ManagementFactory;
import java.nio.charset.StandardCharsets;
import java.util.*;

/** Calls Java methods. `protocol.py` describes the requests and the replies. An address is `CLASS,...#NUMBER`. */
public final class Harness {
    private static final int STACK_BYTES = 16 << 20, POLL_MILLISECONDS = 50;
    // Loading a unit has a limit of its own. A call may be the first to need part of the JDK, and gets time to load it.
    private static final double LOADING_SECONDS = 10, WARM_UP_SECONDS = 0.4;
    private static final OutputStream REPLIES = new FileOutputStream(FileDescriptor.out);

    // Each change of `stage` starts a new period of `seconds`.
    private static volatile long stage;
    private static volatile double seconds = LOADING_SECONDS;

    private static synchronized void allow(double limit) {
        seconds = limit;
        stage++;
    }

    private static synchronized void reply(String fields) throws IOException {
        allow(LOADING_SECONDS);
        REPLIES.write(("\nsagkit{" + fields + "}\n").getBytes(StandardCharsets.US_ASCII));
    }

    private static String answer(Iterator<String> words) throws ReflectiveOperationException {
        int run = Integer.parseInt(words.next());
        long maxSteps = Long.parseLong(words.next());
        double limit = Double.parseDouble(words.next());
        List<String[]> addresses = new ArrayList<>();
        for (int left = Integer.parseInt(words.next()); left > 0; left--) addresses.add(words.next().split("#"));
        Unit unit = null;
        List<Unit.Callee> callees = new ArrayList<>();
        // Finding a callee's shapes may try constructors, and then the state must be made fresh once more.
        for (int tried = -1; tried != Makers.TRIED.size(); ) {
            tried = Makers.TRIED.size();
            unit = Unit.fresh(addresses.get(0)[0], run);
            callees.clear();
            for (String[] address : addresses) callees.add(unit.callee(Integer.parseInt(address[1])));
        }
        if (run == 0) return callees.get(0).signature();
        allow(limit + WARM_UP_SECONDS);
        return new Invocation(unit, callees, words).outcome(run, maxSteps);
    }

    private static void serve() {
        try (BufferedReader requests = new BufferedReader(new InputStreamReader(new FileInputStream(FileDescriptor.in), StandardCharsets.UTF_8))) {
            for (String line; (line = requests.readLine()) != null; ) {
                Thread.interrupted();
                if (System.out != Printed.STREAM) System.setOut(Printed.STREAM);
                String fields;
                try {
                    fields = answer(Arrays.asList(line.split(" ")).iterator());
                } catch (Throwable error) {
                    Invocation.allow(Long.MAX_VALUE);
                    fields = "\"error\":" + Json.quoted(Invocation.described(error)) + ",\"on_loading\":true";
                }
                reply(fields);
            }
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    /** Ends the process when a stage has used its time. Sleeping counts, and waiting for a processor does not. */
    private static void watch(Thread worker) throws IOException, InterruptedException {
        long watched = -1, began = -1;
        double slept = 0;
        for (worker.join(POLL_MILLISECONDS); worker.isAlive(); worker.join(POLL_MILLISECONDS)) {
            if (watched != stage) {
                watched = stage;
                began = -1;
                slept = 0;
                continue;
            }
            long used = ManagementFactory.getThreadMXBean().getThreadCpuTime(worker.getId());
            if (began < 0) began = used;
            if (worker.getState() != Thread.State.RUNNABLE) slept += POLL_MILLISECONDS / 1e3;
            synchronized (Harness.class) {
                if (watched != stage || (used - began) / 1e9 + slept <= seconds) continue;
                reply("\"overrun\":true");
                Runtime.getRuntime().halt(0);
            }
        }
    }

    public static void main(String[] unused) throws IOException, InterruptedException {
        SagkitExact.isFatal = false;
        System.setIn(InputStream.nullInputStream());
        System.setErr(new PrintStream(OutputStream.nullOutputStream()));
        Thread worker = new Thread(null, Harness::serve, "main", STACK_BYTES);
        worker.start();
        watch(worker);
        Runtime.getRuntime().halt(0);
    }
}
