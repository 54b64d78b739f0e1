/* Names with a meaning of their own in a profile. */
#pragma once

#define FUNCTION_UNKNOWN "[unknown]"
/* The outermost frame of a stack whose further callers could not be found. */
#define FUNCTION_TRUNCATED "[truncated]"
/* A function without a name is called by its module's file name, this, and its offset in hexadecimal. */
#define OFFSET_SIGN "+0x"

/* The source whose samples are threads' sleeps. */
#define SOURCE_SLEEP "sleep"
