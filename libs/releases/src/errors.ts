import { UserError } from '#model';

/** A release that cannot be rendered because a file is absent, or because no selected file contains a manifest. */
export class MissingFileError extends UserError {
  constructor(message: string) {
    super('invalid', message);
  }
}
