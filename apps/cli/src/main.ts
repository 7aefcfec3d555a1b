#!/usr/bin/env node
import { CommanderError } from 'commander';
import { createProgram } from './program/program.js';

// EPIPE means that the reader, such as `head`, has exited. The command continues and keeps its exit code.
process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  if (error.code !== 'EPIPE') throw error;
});

try {
  await createProgram().parseAsync();
} catch (error) {
  const [{ EXIT, toExitError }, { printWarning }] = await Promise.all([
    import('./exit-codes.js'),
    import('./output.js'),
  ]);
  if (error instanceof CommanderError) {
    process.exitCode = EXIT.badInput;
  } else {
    const { code, message } = toExitError(error);
    printWarning(code === EXIT.failed || code === EXIT.badInput ? `error: ${message}` : message);
    process.exitCode = code;
  }
}
