// Some dependencies spell the name this way, which only Windows' own file systems forgive.
#include <windows.h>
