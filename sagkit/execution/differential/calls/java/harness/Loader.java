package sagkit;

import java.io.File;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.net.URL;
import java.net.URLClassLoader;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** Defines its own copy of each class on the class path, with assertions enabled. Only the harness is shared. */
final class Loader extends ClassLoader {
    private static final Map<String, byte[]> BYTES = new HashMap<>();
    private static final URLClassLoader CLASS_PATH = classPath();

    final List<Class<?>> defined = new ArrayList<>();

    Loader() {
        super(getPlatformClassLoader());
        setDefaultAssertionStatus(true);
    }

    static boolean hasDefined(Class<?> type) { return type != null && type.getClassLoader() instanceof Loader; }

    private static URLClassLoader classPath() {
        String[] paths = System.getProperty("java.class.path").split(File.pathSeparator);
        URL[] places = new URL[paths.length];
        try {
            for (int at = 0; at < paths.length; at++) places[at] = new File(paths[at]).toURI().toURL();
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
        return new URLClassLoader(places, null);
    }

    @Override protected URL findResource(String name) { return CLASS_PATH.findResource(name); }

    @Override protected Class<?> findClass(String name) throws ClassNotFoundException {
        if (name.startsWith("sagkit.")) return Class.forName(name);
        if (!BYTES.containsKey(name)) {
            URL file = findResource(name.replace('.', '/') + ".class");
            if (file == null) throw new ClassNotFoundException(name);
            try (InputStream stream = file.openStream()) {
                BYTES.put(name, stream.readAllBytes());
            } catch (IOException error) {
                throw new ClassNotFoundException(name, error);
            }
        }
        Class<?> type = defineClass(name, BYTES.get(name), 0, BYTES.get(name).length);
        defined.add(type);
        return type;
    }
}
