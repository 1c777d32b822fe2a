/* Making a program's functions known to the PC sampler, so that a later burst can place its samples.
 *
 * CUPTI 13.0 places none in a function that it first met with the sampler disabled: in a graph, under the other counters,
 * or after others of its module. So the sampler is enabled during start-up, and later round each kernel's first launch.
 * Until it is configured it takes no counters from anyone, but no records can be switched on beside it.
 * CUPTI 13.2 and 13.5 refuse to disable it again, and then record nothing more.
 */
#include "counters.h"

enum { FIRST_WITHOUT_STANDBY = 130100 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic enum { UNWANTED, EXPECTED, FROM_THE_START, ON_CALL, FOR_A_LAUNCH } state;
static void *own_context;
static __thread bool called;

static bool enable(bool on) {
  unremarked = true; /* the burst will say what is wrong, if it still is */
  bool done = (state != EXPECTED || counters_are_free(own_context)) && stalls_enable(own_context, on);
  return unremarked = false, done;
}

static void pause_at_exit(void) { inside = true, standby_pause(), inside = false; }

void standby_expect(void) {
  uint32_t version = 0;
  api.cuptiGetVersion(&version);
  state = version < FIRST_WITHOUT_STANDBY ? EXPECTED : UNWANTED;
}

void standby_begin(void *context) {
  pthread_mutex_lock(&lock);
  if (state == EXPECTED) own_context = context, state = enable(true) ? FROM_THE_START : UNWANTED, atexit(pause_at_exit);
  pthread_mutex_unlock(&lock);
}

void standby_before_first_launch(const Launch *launch) {
  pthread_mutex_lock(&lock);
  if (state == ON_CALL && launch->context == own_context && (called = enable(true))) state = FOR_A_LAUNCH;
  pthread_mutex_unlock(&lock);
}

/* CUPTI builds its globals on first use, and exit destroys the newest first. So the handler is registered anew. */
void standby_after_launch(void) {
  static atomic_ulong launches;
  if (state < FROM_THE_START || state == ON_CALL) return;
  if (called) called = false, standby_pause();
  unsigned long before = launches++;
  if (!(before & (before + 1))) atexit(pause_at_exit); /* after 1, 2, 4, ... */
}

void standby_pause(void) {
  pthread_mutex_lock(&lock);
  if (state == FROM_THE_START || state == FOR_A_LAUNCH) enable(false), state = ON_CALL;
  pthread_mutex_unlock(&lock);
}

void standby_end(void) { standby_pause(), state = UNWANTED; }

void standby_forget(void) {
  pthread_mutex_init(&lock, NULL);
  state = UNWANTED;
}
