/** The magic string at the start of a backup. */
export const BACKUP_MAGIC = 'fleetstep-backup';
export const BACKUP_MEDIA_TYPE = 'application/vnd.fleetstep.backup';
