/* memory_notes.h - how the notes on memory begin, by which doctor knows them. */
#pragma once

#define MEMORY_UNSEEN_NOTE "Memory is not fully recorded, because "
#define MEMORY_COST_NOTE "Mappings were traced "
#define HEAP_UNSEEN_NOTE "The heap of a process is unseen, because "
