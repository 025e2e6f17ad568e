#pragma once

#include <string>

namespace trainer {

/// From now on SIGUSR1, SIGTERM, SIGHUP and SIGINT only ask the run to stop. A second SIGINT
/// still ends it.
void catch_stop_signals();
/// Gives them their usual effect again, also one that has come meanwhile.
void release_stop_signals();

/// The latest one, or zero.
int stop_signal();
/// As if this process had got it.
void pass_on_stop_signal(int number);

std::string signal_name(int number);

}  // namespace trainer
