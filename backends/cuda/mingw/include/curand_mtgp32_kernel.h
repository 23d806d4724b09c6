/* Empty. clang includes this header of cuRAND's, which the backend neither uses nor installs. */
