#pragma once

namespace trainer {

/// By default an OpenMP thread spins for milliseconds while it waits. Where anything else wants a
/// core, it so keeps out the very thread that it waits for, and a step takes many times as long.
/// libgomp reads its settings before main(), so this starts the program again, with shorter spins.
/// It returns if the environment has a choice already, or if the program cannot be started.
void restart_with_short_spins(char** words);

}  // namespace trainer
