/* Linked into each shared library on Linux, where it takes the place of the C library's function
 * for that library alone. So no static object is ever destroyed, and other threads may still be
 * loading or running models while the process exits. */

__attribute__((visibility("hidden"))) int __cxa_atexit(void (*destroy)(void*), void* object,
                                                       void* library) {
  (void)destroy;
  (void)object;
  (void)library;
  return 0;
}
