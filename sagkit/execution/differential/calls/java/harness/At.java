package sagkit;

import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;

/** Marks a method or a constructor that requests may call, with the number that its address ends in. */
@Retention(RetentionPolicy.RUNTIME)
public @interface At {
    int value();
}
